test_programs += executable(
  'faults',
  'faults.c',
  'inject.c',
  dependencies: [libjiffy, libseccomp],
  build_by_default: false,
)
