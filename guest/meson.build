# The agent and libjiffy share these.
channel_sources = files('buffer.c', 'channel.c', 'tree_receive.c', 'tree_send.c')

# What any PID 1 needs to serve commands: the agent, and the emulated host's init.
command_server = static_library(
  'command-server',
  channel_sources,
  files(
    'agent/builtin.c',
    'agent/cgroup.c',
    'agent/command.c',
    'agent/defaults.c',
    'agent/interface.c',
    'agent/log.c',
    'agent/modules.c',
    'agent/server.c',
    'agent/session.c',
    'agent/system.c',
    'agent/user.c',
    'agent/volume.c',
  ),
)

agent_sources = files(
  'agent/clone.c',
  'agent/entropy.c',
  'agent/hooks.c',
  'agent/identity.c',
  'agent/main.c',
  'agent/modprobe.c',
  'agent/network.c',
)
agent = executable(
  'jiffy-agent',
  agent_sources,
  link_with: command_server,
  link_args: ['-static', '-s'],
  pie: false,
)

subdir('assets')
