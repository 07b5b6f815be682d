relay_sources = files('relay.c', 'terminal.c')
