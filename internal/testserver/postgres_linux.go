package testserver

import (
	"os"
	"syscall"
)

// withoutRoot lets root start PostgreSQL, which refuses that user. Another real
// user could not reach a program in root's cache folder, so the process gets a
// user namespace: it has no privileges there, and still owns root's files.
func withoutRoot() syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return syscall.SysProcAttr{}
	}
	const nobody = 65534
	return syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}},
	}
}
