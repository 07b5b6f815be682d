libseccomp = dependency('libseccomp')
policy_compiler_sources = files('compile_policy.c')
jail_filters = custom_target(
  output: 'filters.c',
  command: executable(
    'compile-policy',
    policy_compiler_sources,
    'policy.c',
    dependencies: libseccomp,
  ),
  capture: true,
)

jail_spawn_sources = files('spawn.c')
jail_enter_sources = message_sources + files('enter.c', 'handshake.c')
