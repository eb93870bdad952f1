package testserver

import "syscall"

// withoutRoot changes nothing here, so root gets PostgreSQL's own refusal.
func withoutRoot() syscall.SysProcAttr { return syscall.SysProcAttr{} }
