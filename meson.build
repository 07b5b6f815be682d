project(
  'jiffy',
  'c',
  version: '0.3.0',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=gnu11',
    'warning_level=2',
    'werror=true',
    'buildtype=debugoptimized',
    'b_pie=true',
  ],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('Jiffy runs on x86-64 Linux only')
endif

cc = meson.get_compiler('c')
helper_folder = get_option('prefix') / get_option('libexecdir') / 'jiffy'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-I' + meson.project_source_root(),
  '-I.', # the build folder, spelled as Ninja knows its generated headers
  '-Wshadow',
  '-Wvla',
  '-Wformat=2',
  '-Wno-format-nonliteral',
  '-Wmissing-prototypes',
  '-Wstrict-prototypes',
  '-Wno-missing-field-initializers',
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection',
  '-ffunction-sections',
  '-fdata-sections',
  language: 'c',
)
if get_option('optimization') not in ['0', 'plain']
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack',
  '-Wl,--gc-sections',
  language: 'c',
)

threads = dependency('threads')

subdir('devices')
subdir('snapshot')
subdir('jailer')
subdir('vmm')
subdir('guest')
subdir('sdk')
subdir('tests')
