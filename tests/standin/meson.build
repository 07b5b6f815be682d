# libjiffy under sanitizers, against a stand-in for the agent. These need no KVM.
if cmocka.found()
  standin_sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  standin_arguments = [standin_sanitizers, '-U_FORTIFY_SOURCE']

  sanitized_libjiffy = static_library(
    'jiffy-sanitized',
    library_sources,
    c_args: [library_arguments, standin_arguments],
    dependencies: library_dependencies,
    build_by_default: false,
  )
  standin_support = static_library(
    'standin',
    files('scratch.c', 'standin.c'),
    c_args: standin_arguments,
    dependencies: cmocka,
    build_by_default: false,
  )

  foreach name : ['copy_out', 'deadlines', 'export', 'frames', 'listings', 'trees']
    test_programs += executable(
      'test_' + name,
      'test_' + name + '.c',
      c_args: standin_arguments,
      link_args: standin_sanitizers,
      link_with: [standin_support, sanitized_libjiffy],
      dependencies: [cmocka, library_dependencies],
      build_by_default: false,
    )
  endforeach
endif
