project(
  'jiffy',
  'c',
  version: '0.5.0',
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

# A wheel may ask the host for nothing but glibc, so it links these statically.
cares = dependency('libcares', static: is_wheel)
ext2fs = [dependency('ext2fs', static: is_wheel), dependency('com_err', static: is_wheel)]
jansson = dependency('jansson', static: is_wheel)
nettle = dependency('nettle', static: is_wheel)
openssl = dependency('openssl', version: '>= 3.0', static: is_wheel)
sqlite = dependency('sqlite3', static: is_wheel)
zlib = dependency('zlib', static: is_wheel)
zstd = dependency('libzstd', static: is_wheel)
if is_wheel
  # Its pkg-config file asks for what every format needs, such as libxml2. The importer reads few.
  archive = [zlib, zstd]
  foreach name : ['archive', 'acl', 'bz2', 'lzma']
    archive += cc.find_library(name, static: true)
  endforeach
else
  archive = dependency('libarchive')
endif

# Its pkg-config file asks for GLib's development files, which nothing here needs.
slirp = cc.find_library('slirp', has_headers: 'slirp/libslirp.h')
if is_wheel
  # Debian has no static libslirp, so the wheel carries copies of it and of what it loads.
  copied_libraries = ['libslirp.so.0', 'libglib-2.0.so.0', 'libpcre2-8.so.0']
  slirp = declare_dependency(dependencies: slirp, link_args: '-Wl,-rpath,$ORIGIN/lib')

  # PROGRAM.map, beside each program, tells make_notices.py what went into it.
  add_project_link_arguments('-Wl,-Map=%.map', language: 'c')
endif

llhttp = dependency('libllhttp', static: is_wheel, required: false)
llhttp_sources = []
if not llhttp.found()
  # Debian 12 has it only as source, in node-llhttp.
  llhttp_folder = '/usr/share/llhttp'
  llhttp_sources = files(llhttp_folder / 'api.c', llhttp_folder / 'http.c', llhttp_folder / 'llhttp.c')
  llhttp_header_folder = '/usr/share/include/llhttp'
  llhttp_headers = include_directories(llhttp_header_folder, is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp',
      llhttp_sources,
      include_directories: llhttp_headers,
      c_args: ['-w', '-DLLHTTP_STRICT_MODE=1'],
      pic: true,
    ),
  )
endif

subdir('common')
subdir('devices')
subdir('snapshot')
subdir('jailer')
subdir('vmm')
subdir('guest')
subdir('host')
subdir('sdk')
if not is_wheel
  subdir('tests')
endif
