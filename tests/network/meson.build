test_programs += executable(
  'attach',
  'attach.c',
  option_sources,
  dependencies: [libjiffy, dependency('jansson')],
  build_by_default: false,
)
test_programs += executable('wire', 'wire.c', build_by_default: false)
