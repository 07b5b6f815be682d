# Each program takes the groups that it needs.
bitmap_sources = files('bitmap.c')
message_sources = files('message.c')
io_sources = message_sources + files('io.c')
error_sources = files('error.c', 'paths.c', 'text.c')
channel_sources = files('buffer.c', 'wire/channel.c')
tree_sources = files(
  'wire/files/guard.c',
  'wire/files/tree.c',
  'wire/files/tree_entry.c',
  'wire/files/tree_receive.c',
  'wire/files/tree_send.c',
)
tree_fill_sources = files('wire/files/tree_fill.c', 'wire/files/tree_removal.c')
rule_sources = files('wire/name.c', 'wire/rule.c')
quantity_sources = files('quantity.c')
terminal_sources = files('terminal.c')
relay_sources = files('interruption.c', 'relay.c')
