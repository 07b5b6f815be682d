test_programs += executable(
  'attach',
  'attach.c',
  option_sources,
  dependencies: [libjiffy, dependency('jansson')],
  build_by_default: false,
)
test_programs += executable('wire', 'wire.c', build_by_default: false)

# The real stack, which finds slirp_new in that library first.
test_programs += executable(
  'other-stack',
  ['../../host/helpers/stack/main.c', helpers['stack'][0], helper_filters['stack']],
  link_with: [shared_library('other-slirp', 'other_slirp.c', build_by_default: false), helper_support],
  dependencies: [slirp, libcap],
  build_by_default: false,
)
