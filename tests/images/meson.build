test_programs += executable(
  'variables',
  'variables.c',
  option_sources,
  dependencies: [libjiffy, dependency('jansson')],
  build_by_default: false,
)

test_programs += executable(
  'import-probe',
  ['probe.c', '../../host/helpers/import/main.c', helper_filters['import']],
  link_with: helper_support,
  dependencies: [jansson, libcap],
  build_by_default: false,
)
