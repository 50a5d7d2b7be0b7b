"""Files to arrays: image reading, data sets, patches, and the types that every package shares."""
