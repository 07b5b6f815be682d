# The jailed helpers. The sources that only read and decide are also built into tests.
packet_sources = files('stack/packet.c', 'stack/window.c')
egress_sources = files(
  'gateway/hello.c',
  'gateway/inspector.c',
  'gateway/policy.c',
  'gateway/question.c',
  'gateway/request.c',
)

import_sources = files(
  'import/bundle.c',
  'import/catalog.c',
  'import/choice.c',
  'import/container.c',
  'import/convert.c',
  'import/digest.c',
  'import/entries.c',
  'import/ext4.c',
  'import/inode.c',
  'import/spool.c',
  'import/tar.c',
  'import/tree.c',
)
import_dependencies = [archive, ext2fs, jansson, nettle, sqlite, zlib]
unpack_sources = files('unpack/unpack.c')
tar_sources = files('tar/extract.c', 'tar/pack.c')
folder_server_sources = files(
  'folders/configuration.c',
  'folders/handles.c',
  'folders/naming.c',
  'folders/news.c',
  'folders/place.c',
  'folders/quota.c',
  'folders/reading.c',
  'folders/repositories.c',
  'folders/server.c',
  'folders/writing.c',
)

exchange_sources = files('proxy/exchange.c', 'proxy/reader.c', 'proxy/secrets.c', 'proxy/writer.c')

# They link none of libjiffy.
helper_support = static_library(
  'helper',
  files('helper.c', 'report.c', '../../jailer/enter.c', '../../jailer/handshake.c'),
  channel_sources,
  error_sources,
  io_sources,
  rule_sources,
  tree_sources,
  snapshot_reader_sources,
  c_args: library_arguments,
  pic: true,
)

# For each, its sources beside main.c, and its libraries.
helpers = {
  'stack': [
    [packet_sources, files('stack/connections.c', 'stack/imports.c', 'stack/sockets.c')],
    [slirp],
  ],
  'gateway': [
    [
      egress_sources,
      files(
        'gateway/diversion.c',
        'gateway/flows.c',
        'gateway/gateway.c',
        'gateway/hint.c',
        'gateway/journal.c',
        'gateway/resolver.c',
        'gateway/resolver_tcp.c',
        'gateway/streams.c',
      ),
    ],
    [cares, jansson],
  ],
  'import': [import_sources, import_dependencies],
  'unpack': [unpack_sources, [zstd]],
  'receive': [tree_fill_sources, []],
  'tar': [tar_sources, [archive]],
  'folders': [folder_server_sources, []],
  'proxy': [
    [exchange_sources, files('proxy/authority.c', 'proxy/connection.c', 'proxy/side.c', 'proxy/tls.c')],
    [llhttp, openssl],
  ],
}

helper_programs = []
helper_filters = {}
foreach name, parts : helpers
  filters = custom_target(
    output: name + '-filters.c',
    command: executable(
      'compile-' + name + '-policy',
      policy_compiler_sources,
      name / 'syscalls.c',
      dependencies: libseccomp,
    ),
    capture: true,
  )
  helper_filters += {name: filters}
  helper_programs += executable(
    'jiffy-' + name,
    name / 'main.c',
    parts[0],
    filters,
    link_with: helper_support,
    dependencies: [parts[1], libcap],
    install: true,
    install_dir: helper_folder,
  )
endforeach
