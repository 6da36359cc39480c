"""`mmvnmt doctor`'s checks. They import each library late, since any may be the broken one."""
