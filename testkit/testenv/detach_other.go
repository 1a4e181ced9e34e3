//go:build !linux

package testenv

import "os/exec"

func detach(*exec.Cmd) {}
