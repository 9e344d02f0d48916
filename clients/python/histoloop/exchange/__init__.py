"""Files that go into a project or come out of one."""
