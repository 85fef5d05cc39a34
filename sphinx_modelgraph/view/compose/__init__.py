"""The second step of a view: the items that are on show become the boxes and arrows of a panel."""
