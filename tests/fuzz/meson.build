# libFuzzer needs Clang, whatever compiles the rest, so these have commands of their own.
clang = ['env', 'clang', '-g1', '-O1', '-std=gnu11', '-D_GNU_SOURCE', '-I', '@SOURCE_ROOT@', '-I.']
if llhttp_sources.length() > 0
  clang += ['-isystem', llhttp_header_folder, '-DLLHTTP_STRICT_MODE=1']
endif
llhttp_arguments = llhttp_sources.length() > 0 ? [] : ['-lllhttp']
clang_compile = [
  library_arguments,
  ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
]
coverage_flags = ['-fprofile-instr-generate', '-fcoverage-mapping']
fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']

fuzzers = {
  'agent': [],
  'block': [],
  'control': ['-Wl,--wrap=monitor_stream'],
  'egress': [],
  'export': [],
  'folders': ['-Wl,--wrap=symlinkat,--wrap=io_send,--wrap=io_receive'],
  'import': [
    '-Wl,--wrap=digest_end,--wrap=digest_check,--wrap=sqlite3_open',
    ['-larchive', '-lext2fs', '-lcom_err', '-ljansson', '-lnettle', '-lsqlite3', '-lz'],
  ],
  'loader': [],
  'net': [],
  'proxy': ['-lcrypto', llhttp_arguments],
  'registers': [],
  'snapshot': [],
  'tar': ['-larchive'],
  'transport': [],
  'tree': ['-Wl,--wrap=symlinkat'],
  'untrusted': [],
  'vsock': [],
}

# What is not listed here comes from libjiffy as it is.
fuzzed_sources = device_sources + snapshot_sources + egress_sources + packet_sources
fuzzed_sources += untrusted_sources
foreach folder, names : {
  'common': ['buffer', 'error', 'io', 'text'],
  'common/wire': ['channel', 'name', 'rule'],
  'common/wire/files': ['guard', 'tree', 'tree_entry', 'tree_fill', 'tree_receive', 'tree_removal'],
  'host/helpers/stack': ['connections'],
  'host/library/agent': ['grace', 'process', 'request', 'result'],
  'host/library/sandbox': ['files'],
  'host/library/store': ['draft', 'extents', 'heat', 'intake', 'unpacker'],
  'host/library/vm': ['capture', 'ending', 'monitor'],
  'tests/fuzz': ['canned', 'fuzz', 'machine'],
  'vmm/boot': ['loader'],
  'vmm/cpuid': ['cpuid', 'cpuid_allowed'],
}
  foreach name : names
    fuzzed_sources += files('../..' / folder / name + '.c')
  endforeach
endforeach

# These go into one fuzzer each.
own_sources = {
  'control': files('../../vmm/control.c'),
  'export': unpack_sources + files('helper.c'),
  'folders': folder_server_sources + files('scratch.c'),
  'import': import_sources + files('helper.c'),
  'proxy': exchange_sources + llhttp_sources,
  'tar': tar_sources + files('helper.c'),
  'tree': files('scratch.c'),
}

objects = {}
foreach user, sources : own_sources + {'all': fuzzed_sources}
  compiled = []
  foreach source : sources
    name = '@0@_@1@'.format(user, source).underscorify()
    compiled += custom_target(
      input: source,
      output: name + '.o',
      depfile: name + '.d',
      command: [clang, fuzz_flags, coverage_flags, clang_compile],
    )
  endforeach
  objects += {user: compiled}
endforeach

fuzz_programs = []
fuzzer_sources = []
foreach name, options : fuzzers
  fuzzer_sources += 'fuzz_' + name + '.c'
  fuzz_programs += custom_target(
    input: ['fuzz_' + name + '.c', objects.get(name, []), objects['all'], static_libjiffy],
    output: 'fuzz_' + name,
    depend_files: files('canned.h', 'fuzz.h', 'machine.h'),
    command: [
      [clang, fuzz_flags, coverage_flags],
      ['@INPUT@', options, '-l:liburing.a', '-lzstd', '-o', '@OUTPUT@'],
    ],
  )
endforeach
test_programs += fuzz_programs
alias_target('fuzz-programs', fuzz_programs)

# A jailed monitor can open no file and ends by a kill, so its counters are mapped from the start.
covered_command = [
  clang,
  ['-fprofile-instr-generate=/dev/shm/jiffy-coverage/%c%m.profraw', '-fcoverage-mapping'],
  ['-fprofile-update=atomic', '-mllvm', '-runtime-counter-relocation'],
]
alias_target(
  'coverage-programs',
  custom_target(
    input: [monitor_sources, device_sources, snapshot_sources, jail_enter_sources, jail_filters],
    output: 'covered-vmm',
    depends: monitor_core, # for its headers
    command: [covered_command, '@INPUT@', '-static', '-luring', '-lcap', '-o', '@OUTPUT@'],
  ),
  custom_target(
    input: [jail_spawn_sources, jiffy.extract_all_objects(recursive: false), static_libjiffy],
    output: 'covered-jiffy',
    command: [covered_command, '@INPUT@', '-ljansson', '-lzstd', '-o', '@OUTPUT@'],
  ),
  custom_target(
    input: [policy_compiler_sources, '../../jailer/policy.c'],
    output: 'covered-policy',
    command: [covered_command, '@INPUT@', '-lseccomp', '-o', '@OUTPUT@'],
  ),
)

# Never built. It puts the fuzzers' sources where ./dev lint finds them.
static_library(
  'fuzzers',
  'canned.c',
  'fuzz.c',
  'helper.c',
  'machine.c',
  'scratch.c',
  fuzzer_sources,
  dependencies: llhttp,
  build_by_default: false,
)
