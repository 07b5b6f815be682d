fs = import('fs')

overview = configure_file(
  input: 'libjiffy.3.in',
  output: 'libjiffy.3',
  configuration: {'EXAMPLE': fs.read(pool_example[0]).strip().replace('\\', '\\e')},
)
families = [
  'jiffy_file.3',
  'jiffy_machine.3',
  'jiffy_pool.3',
  'jiffy_process.3',
  'jiffy_sandbox.3',
  'jiffy_snapshot.3',
  'jiffy_volume.3',
]
install_man('jiffy.1', overview, families)

# Each function in a page's NAME section becomes a link to that page.
foreach source : families + 'libjiffy.3.in'
  page = source.replace('.3.in', '.3')
  foreach line : fs.read(source).split('\n')
    if line.startswith('.Nm jiffy_') and line.split()[1] + '.3' != page
      install_symlink(
        line.split()[1] + '.3',
        pointing_to: page,
        install_dir: get_option('mandir') / 'man3',
      )
    endif
  endforeach
endforeach
