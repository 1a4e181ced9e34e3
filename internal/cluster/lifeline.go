package cluster

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
)

// lifeline runs a program in the shell's place. Unless a line comes on stdin first, the program is killed, and its folder
// removed, when stdin closes, which it does however this process ends. Ctrl-C is left to the suite, which may clean up.
const lifeline = `trap '' INT
folder=$1; shift
exec 3<&0
{ trap '' TERM HUP QUIT; read -r _ <&3 || kill -KILL $$; rm -rf "$folder"; } >/dev/null 2>&1 &
exec "$@" 3<&- </dev/null`

// Bound returns a command for RunBound, which can't outlive this process. folder is removed when it ends, unless that is "".
func Bound(ctx context.Context, folder, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "sh", append([]string{"-c", lifeline, "flakekit-lifeline", folder, program}, args...)...)
}

// RunBound runs a server to its end. That is always an error, which says how it has ended.
func RunBound(cmd *exec.Cmd) error {
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	defer read.Close()
	defer write.Close()
	cmd.Stdin = read
	err = cmd.Run()
	_, _ = io.WriteString(write, "\n") // Its id may be another process's by now.
	if err == nil {
		return errors.New("exit status 0")
	}
	return err
}
