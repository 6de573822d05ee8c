"""The plugins that ship with registry-core. They use only its public names."""
