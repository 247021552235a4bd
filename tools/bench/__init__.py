"""Times Tilewright beside its peers. `./tw bench --help` lists the options."""
