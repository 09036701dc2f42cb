"""--provoke and --verify, which look at the values of a watched program and repeat its calls."""
