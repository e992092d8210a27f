"""Group statistics: data frames in, data frames out."""
