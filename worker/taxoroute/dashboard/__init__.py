"""The views, templates and styles that the status page and the console's overview share."""
