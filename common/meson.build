# Each program takes the groups that it needs.
bitmap_sources = files('bitmap.c')
io_sources = files('io.c')
error_sources = files('error.c', 'paths.c', 'text.c')
channel_sources = files('buffer.c', 'wire/channel.c')
tree_sources = files('wire/tree_receive.c', 'wire/tree_send.c')
rule_sources = files('wire/name.c', 'wire/rule.c')
terminal_sources = files('terminal.c')
relay_sources = files('relay.c')
