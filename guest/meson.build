# What any PID 1 needs to serve commands: the agent, and the emulated host's init.
command_server = static_library(
  'command-server',
  channel_sources,
  io_sources,
  tree_sources,
  tree_fill_sources,
  files(
    'overlay/changes.c',
    'overlay/renames.c',
    'server/builtin.c',
    'server/cgroup.c',
    'server/command.c',
    'server/defaults.c',
    'server/loopback.c',
    'server/shares.c',
    'server/shell.c',
    'server/standby.c',
    'server/user.c',
    'server/volume.c',
    'server/watch.c',
    'sessions/history.c',
    'sessions/job.c',
    'sessions/jobs.c',
    'sessions/log.c',
    'sessions/requests.c',
    'sessions/server.c',
    'sessions/session.c',
    'system/entropy.c',
    'system/interface.c',
    'system/modules.c',
    'system/system.c',
  ),
)

# Shows a folder of the host to the guest.
folder_relay = static_library(
  'folder-relay',
  files(
    'share/browsing.c',
    'share/cache.c',
    'share/chores.c',
    'share/contents.c',
    'share/link.c',
    'share/listing.c',
    'share/mount.c',
    'share/names.c',
    'share/news.c',
    'share/nodes.c',
    'share/relay.c',
    'share/remote.c',
  ),
  c_args: '-DFUSE_USE_VERSION=35',
  dependencies: dependency('fuse3', static: true, include_type: 'system'),
)

agent_sources = files(
  'agent/clone.c',
  'agent/conventions.c',
  'agent/fragments.c',
  'agent/hooks.c',
  'agent/identity.c',
  'agent/listener.c',
  'agent/main.c',
  'agent/modprobe.c',
  'agent/network.c',
  'agent/sharing.c',
  'agent/wall_clock.c',
)
agent = executable(
  'jiffy-agent',
  agent_sources,
  link_with: [folder_relay, command_server],
  link_args: ['-static', '-s'],
  pie: false,
)

subdir('assets')
subdir('emulated')
