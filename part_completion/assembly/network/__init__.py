"""The assembly paper's network: it proposes views, parts and poses."""
