test_programs += executable('library', 'library.c', dependencies: libjiffy, build_by_default: false)

bench_programs = [
  executable(
    'trial',
    'firecracker.c',
    'floor_side.c',
    'jiffy_side.c',
    'observe.c',
    'page_server.c',
    'trial.c',
    dependencies: [libjiffy, dependency('jansson')],
    build_by_default: false,
  ),
  executable('floor', 'floor.c', link_args: '-static', pie: false, build_by_default: false),
]
alias_target('bench-programs', bench_programs)
test_programs += bench_programs
