# The code under test is compiled a second time, with the sanitizers.
sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
sanitized_arguments = [sanitizers, '-U_FORTIFY_SOURCE', '-fno-omit-frame-pointer']

sanitized = []
foreach name, sources : {
  'rig': files('driver.c', 'kvm_model.c', 'processors.c', 'rig.c', 'vsock_guest.c'),
  'core': [device_sources, processor_sources, files('../../vmm/boot/loader.c', '../../vmm/memory/owned.c', '../../vmm/vm.c')],
  'egress': egress_sources,
  'library': [library_sources, tree_fill_sources], # with the snapshot reader
}
  sanitized += static_library(
    'sanitized-' + name,
    sources,
    c_args: [sanitized_arguments, library_arguments, '-Og'],
    build_by_default: false,
  )
endforeach

foreach name : [
  'balloon',
  'block',
  'cpuid',
  'draft',
  'inspector',
  'loader',
  'memory',
  'net',
  'policy',
  'processors',
  'races',
  'reseed',
  'serial',
  'snapshot',
  'transport',
  'virtqueue',
  'vsock',
  'vsock_flow',
]
  test_programs += executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: [sanitized_arguments, '-O0'],
    link_args: [sanitizers, name == 'processors' ? '-Wl,--wrap=ioctl,--wrap=syscall' : []],
    pie: false, # GCC 12's ASan crashes at random on hosts with 32 bits of address randomization
    link_with: sanitized,
    dependencies: [cmocka, xxhash, liburing, library_dependencies],
    build_by_default: false,
  )
endforeach
