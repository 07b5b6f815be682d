# These need KVM. tests/system/test_library.py runs them.
foreach name : ['test_network', 'test_pool', 'test_sandbox']
  test_programs += executable(
    name,
    [name + '.c', 'support.c'],
    dependencies: [libjiffy, cmocka],
    build_by_default: false,
  )
endforeach

thread_sanitizer = declare_dependency(compile_args: ['-fsanitize=thread', '-O1'], link_args: '-fsanitize=thread')
test_programs += executable(
  'test_pool_races',
  ['test_pool.c', 'support.c', library_sources],
  c_args: library_arguments,
  dependencies: [library_dependencies, cmocka, thread_sanitizer],
  build_by_default: false,
)
