"""Each day compared with the person's earlier days and with the site."""
