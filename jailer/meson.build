libseccomp = dependency('libseccomp')
policy_sources = files('policy.c')

jail_filters = custom_target(
  output: 'filters.h',
  command: executable(
    'compile-policy',
    'compile_policy.c',
    policy_sources,
    dependencies: libseccomp,
  ),
  capture: true,
)

jail_spawn_sources = files('spawn.c')
jail_enter_sources = [files('enter.c'), jail_filters]
