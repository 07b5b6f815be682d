test_programs += executable(
  'variables',
  'variables.c',
  option_sources,
  dependencies: [libjiffy, dependency('jansson')],
  build_by_default: false,
)
