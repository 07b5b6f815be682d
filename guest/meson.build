# What any PID 1 needs to serve commands: the agent, and the emulated host's init.
command_server = static_library(
  'command-server',
  channel_sources,
  io_sources,
  tree_sources,
  tree_fill_sources,
  files(
    'server/builtin.c',
    'server/cgroup.c',
    'server/command.c',
    'server/defaults.c',
    'server/entropy.c',
    'server/interface.c',
    'server/log.c',
    'server/modules.c',
    'server/server.c',
    'server/session.c',
    'server/standby.c',
    'server/system.c',
    'server/user.c',
    'server/volume.c',
  ),
)

agent_sources = files(
  'agent/clone.c',
  'agent/conventions.c',
  'agent/fragments.c',
  'agent/hooks.c',
  'agent/identity.c',
  'agent/main.c',
  'agent/modprobe.c',
  'agent/network.c',
  'agent/wall_clock.c',
)
agent = executable(
  'jiffy-agent',
  agent_sources,
  link_with: command_server,
  link_args: ['-static', '-s'],
  pie: false,
)

subdir('assets')
subdir('emulated')
