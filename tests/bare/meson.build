# A command of its own, since none of the project's flags suit code that runs without a kernel.
bare_guest = custom_target(
  input: ['guest.ld', 'entry.S', 'second_cpu.S', 'queues.c', 'guest.c'],
  output: 'guest.elf',
  depfile: 'guest.d',
  command: [
    cc.cmd_array(),
    ['-std=gnu11', '-O1', '-Wall', '-Werror', '-I', '@SOURCE_ROOT@'],
    ['-ffreestanding', '-mgeneral-regs-only', '-fno-stack-protector', '-fcf-protection=none'],
    ['-fno-pie', '-nostdlib', '-static', '-Wl,--build-id=none,-z,noexecstack'],
    ['-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '-T', '@INPUT@'],
  ],
)

test_programs += bare_guest
foreach name : ['test_bare', 'test_hostile', 'test_processor']
  test_programs += executable(
    name,
    'bare.c',
    'forgery.c',
    name + '.c',
    dependencies: [libjiffy, cmocka],
    build_by_default: false,
  )
endforeach
