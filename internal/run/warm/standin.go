package warm

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/assets"
)

// StandIn does nothing, unless this process was started through a stand-in's link. Then it doesn't return.
func StandIn() {
	name, controllers, _ := strings.Cut(filepath.Base(os.Args[0]), withControllers)
	if name != etcd && name != apiServer {
		return
	}
	if err := standIn(name, controllers, filepath.Dir(os.Args[0]), os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "flakekit, standing in for %s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func standIn(name, list, dir string, args []string) error {
	Unwrap()
	genuine, err := findProgram(name)
	if err != nil {
		return tell(dir, err)
	}
	isQuestion := len(args) == 1 && (args[0] == "--help" || args[0] == "--version")
	if controllers, _ := cluster.Parse(list); !isQuestion && len(controllers) > 0 {
		return tell(dir, standInWithControllers(genuine, args, controllers))
	}
	r := request{Run: os.Getenv(envRun), Program: genuine, Args: args, Attached: !isDiscarded(os.Stdout) || !isDiscarded(os.Stderr)}
	r.Env = slices.DeleteFunc(os.Environ(), func(assignment string) bool { return !bearsOnServers(assignment) })
	r.Dir, _ = os.Getwd() // It only tells suites apart.
	if isQuestion {
		r.Ask = askText
		answer, err := askOnce(context.Background(), dir, r)
		if err == nil && answer.Text != "" {
			_, err = os.Stdout.WriteString(answer.Text)
			return err
		}
	} else if os.Getenv(EnvFresh) == "" && relay(dir, r) {
		return nil
	}
	return syscall.Exec(genuine.Path, append([]string{genuine.Path}, args...), os.Environ())
}

// tell puts an error, if there is one, into the run's Account. envtest discards this process's output.
func tell(dir string, trouble error) error {
	if trouble != nil {
		_, _ = askOnce(context.Background(), dir, request{Ask: askToTell, Run: os.Getenv(envRun), Trouble: trouble.Error()})
	}
	return trouble
}

// findProgram returns the one that envtest would have started.
func findProgram(name string) (program, error) {
	var path string
	for _, o := range overrides {
		if o.program == name {
			path = os.Getenv(o.variable)
		}
	}
	dir := cmp.Or(os.Getenv(assets.EnvDir), os.Getenv(assets.EnvFallback))
	if path == "" && dir == "" {
		set, err := assets.Find(context.Background(), ".", os.Stderr)
		if err != nil {
			return program{}, err
		}
		dir = set.Dir
	}
	path, err := filepath.Abs(cmp.Or(path, filepath.Join(dir, name)))
	if err != nil {
		return program{}, err
	}
	if isStandIn(path) {
		return program{}, fmt.Errorf("%s is a stand-in too: %s must name the real programs", path, assets.EnvDir)
	}
	info, err := os.Stat(path)
	if err != nil {
		return program{}, fmt.Errorf("%w; is %s right?", err, assets.EnvDir)
	}
	return program{name, path, info.Size(), info.ModTime().UnixNano()}, nil
}

func isDiscarded(output *os.File) bool {
	info, _ := output.Stat()
	null, _ := os.Stat(os.DevNull)
	return os.SameFile(info, null)
}

// relay passes connections to the pool until the process is told to end, or its suite has. It returns false if the real program
// must take over. That also gives the true message for a taken port.
func relay(dir string, r request) (served bool) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	suite := os.Getppid()
	var listener net.Listener
	if address := addressOf(r); address != "" {
		var err error
		listener, err = net.Listen("tcp", address)
		if err != nil {
			return false
		}
		defer listener.Close()
	}
	r.Ask = askStart
	l, answer, err := ask(ctx, dir, r)
	if err != nil {
		return ctx.Err() != nil
	}
	if answer.Socket == "" {
		return false
	}
	go accept(listener, func(conn net.Conn) {
		if r.Program.Name == etcd {
			answerAsEtcd(conn, answer.Socket)
		} else {
			splice(conn, conn, answer.Socket)
		}
	})
	next := make(chan error, 1)
	go func() { next <- l.decoder.Decode(new(reply)) }()
	select {
	case <-ctx.Done():
		_ = json.NewEncoder(l).Encode(request{Ask: askLeave})
		<-next // The pool may have data to leave in etcd's folder first.
		return true
	case err := <-next:
		return err != nil // The pool has gone, and the data with it.
	case <-orphaned(suite):
		return true
	}
}

// orphaned is closed once this process's parent has gone. A suite that panics or is interrupted doesn't stop its servers.
func orphaned(parent int) <-chan struct{} {
	const checkEvery = 250 * time.Millisecond
	gone := make(chan struct{})
	go func() {
		for os.Getppid() == parent {
			time.Sleep(checkEvery)
		}
		close(gone)
	}()
	return gone
}

// answerAsEtcd answers envtest's health check. Anything else goes to the pool, unless it is another user's.
func answerAsEtcd(conn net.Conn, socket string) {
	defer conn.Close()
	const healthCheck = "GET /health "
	read := bufio.NewReader(conn)
	begin, err := read.Peek(len(healthCheck))
	switch {
	case err != nil:
	case string(begin) == healthCheck:
		_, _ = http.ReadRequest(read)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n"+`{"health":"true"}`)
	case comesFrom(conn, os.Getuid()):
		splice(conn, read, socket)
	}
}

type programKey struct{}

// WithProgram says that the program at a path calls StandIn, so that runs under ctx can have warm servers.
func WithProgram(ctx context.Context, path string) context.Context {
	return context.WithValue(ctx, programKey{}, path)
}

// ProgramOf returns "" unless ctx comes from WithProgram.
func ProgramOf(ctx context.Context) string {
	path, _ := ctx.Value(programKey{}).(string)
	return path
}
