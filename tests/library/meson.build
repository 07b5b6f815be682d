# These need KVM. tests/system/test_library.py runs them.
foreach name : ['test_network', 'test_pool', 'test_sandbox']
  test_programs += executable(
    name,
    [name + '.c', 'support.c'],
    dependencies: [libjiffy, cmocka],
    build_by_default: false,
  )
endforeach

thread_sanitizer = declare_dependency(
  compile_args: ['-fsanitize=thread', '-O1'],
  link_args: '-fsanitize=thread',
)
watched_library = static_library(
  'watched',
  library_sources,
  c_args: library_arguments,
  dependencies: thread_sanitizer,
  build_by_default: false,
)
foreach name, sources : {
  'test_pool_races': ['test_pool.c', 'support.c'],
  'test_threads': ['test_threads.c', 'support.c'],
  'watched-keeper': [keeper_sources, 'halt_on_race.c'],
}
  test_programs += executable(
    name,
    sources,
    link_with: watched_library,
    dependencies: [library_dependencies, cmocka, thread_sanitizer],
    build_by_default: false,
  )
endforeach
