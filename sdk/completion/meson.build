install_data(
  'bash.sh',
  rename: 'jiffy',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('_jiffy', install_dir: get_option('datadir') / 'zsh/site-functions')
