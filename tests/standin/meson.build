# libjiffy under sanitizers, against a stand-in for the agent. These need no KVM.
standin_support = static_library(
  'standin',
  files('scratch.c', 'standin.c'),
  c_args: [sanitized_arguments, '-O0'],
  build_by_default: false,
)

wraps = {'trickle': '-Wl,--wrap=clock_gettime,--wrap=monitor_stream'}
names = ['copy_out', 'deadlines', 'export', 'frames', 'limits', 'listings', 'trees', 'trickle']
names += ['verdicts']
foreach name : names
  test_programs += executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: [sanitized_arguments, '-O0'],
    link_args: [sanitizers, wraps.get(name, [])],
    link_with: [standin_support, sanitized],
    dependencies: [cmocka, library_dependencies],
    build_by_default: false,
  )
endforeach
