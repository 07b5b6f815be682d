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

# A wheel holds a whole prefix inside its package, where the programs find each other as ever.
is_wheel = get_option('python_wheel')
if is_wheel
  wheel_python = import('python').find_installation(pure: false)
  package_folder = wheel_python.get_install_dir() / 'jiffyvm'
  program_folder = package_folder / 'bin'
  helper_folder = package_folder / 'libexec/jiffy'
else
  package_folder = ''
  program_folder = get_option('bindir')
  helper_folder = get_option('prefix') / get_option('libexecdir') / 'jiffy'
endif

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
if not is_wheel
  subdir('tests')
endif
