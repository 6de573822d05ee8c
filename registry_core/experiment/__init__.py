"""From one config file to data, a sampler, batches and a folder for the results."""
