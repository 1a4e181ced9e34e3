package testenv

import (
	"os/exec"
	"syscall"
)

// detach keeps a signal to the test's process group from reaching cmd.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
