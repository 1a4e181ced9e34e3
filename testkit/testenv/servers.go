package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/assets"
)

// servers is what Start adds around envtest's two processes.
type servers struct {
	env             *envtest.Environment
	dir             string
	apiLog, etcdLog cluster.Tail
	lifeline        io.Closer
	guard           *exec.Cmd
}

// guardScript waits for its stdin to close, which happens however the test
// binary ends. It then kills the servers whose flags name the folder $1, which
// no other process has.
const guardScript = `trap '' INT TERM HUP QUIT
read -r _
for file in $(printf '%s\n' "--cert-dir=$1/" "--data-dir=$1/" | grep -lsF -f - /proc/[0-9]*/cmdline); do
	pid=${file#/proc/}
	kill -KILL "${pid%/cmdline}"
done
rm -rf "$1"`

func prepareServers(ctx context.Context, env *envtest.Environment, timeout time.Duration) (*servers, error) {
	api := env.ControlPlane.GetAPIServer()
	env.ControlPlane.Etcd = cmp.Or(env.ControlPlane.Etcd, &envtest.Etcd{})
	etcd := env.ControlPlane.Etcd
	if err := findServers(ctx, env); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "testenv")
	if err != nil {
		return nil, err
	}
	s := &servers{env: env, dir: dir}
	// A CertDir of our own also keeps the CA across a restart.
	api.CertDir = cmp.Or(api.CertDir, filepath.Join(dir, "certs"))
	err = os.MkdirAll(api.CertDir, 0o700)
	attaches := env.AttachControlPlaneOutput || os.Getenv("KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT") == "true"
	if etcd.DataDir == "" {
		etcd.DataDir = filepath.Join(dir, "etcd")
		err = errors.Join(err, os.Mkdir(etcd.DataDir, 0o700))
		if !attaches && cmp.Or(api.Out, api.Err, etcd.Out, etcd.Err) == nil {
			err = errors.Join(err, os.WriteFile(s.leaseMark(), nil, 0o600))
		}
	}
	if err == nil && runtime.GOOS == "linux" {
		guard := exec.Command("sh", "-c", guardScript, "testenv-guard", dir)
		detach(guard)
		s.lifeline, err = guard.StdinPipe()
		if err == nil {
			err = guard.Start()
		}
		if err == nil {
			s.guard = guard
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.cleanUp())
	}

	const grace = "shutdown-watch-termination-grace-period"
	if api.Configure().Get(grace).Get(nil) == nil {
		api.Configure().SetRaw(grace, watchGrace{api})
	}
	if os.Getenv("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT") == "" {
		env.ControlPlaneStartTimeout = cmp.Or(env.ControlPlaneStartTimeout, timeout)
	}
	if os.Getenv("KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT") == "" {
		env.ControlPlaneStopTimeout = cmp.Or(env.ControlPlaneStopTimeout, timeout)
	}
	var attached io.Writer
	if attaches {
		attached = os.Stderr
	}
	api.Err, etcd.Err = beside(&s.apiLog, cmp.Or(api.Err, attached)), beside(&s.etcdLog, cmp.Or(etcd.Err, attached))
	return s, nil
}

// watchGrace is the value of the flag without which kube-apiserver, with a watch open, takes envtest's
// whole 20 s to stop. It is worked out at the start, when envtest has chosen the program.
type watchGrace struct{ api *envtest.APIServer }

func (g watchGrace) Append(...string) envtest.Arg { return g }

// Get leaves the flag out for a server before 1.27, which would refuse to start.
func (g watchGrace) Get([]string) []string {
	text, _ := assets.VersionOf(context.Background(), g.api.Path)
	if v, err := version.ParseGeneric(text); err == nil && v.LessThan(version.MajorMinor(1, 27)) {
		return nil
	}
	return []string{"1s"}
}

// leaseMark is the file that lets flakekit lend warm servers, though their output is taken and etcd has a folder.
func (s *servers) leaseMark() string { return filepath.Join(s.dir, "etcd", assets.MayLease) }

func (s *servers) cleanUp() error {
	if s.guard != nil {
		_ = s.lifeline.Close()
		_ = s.guard.Wait()
	}
	return os.RemoveAll(s.dir)
}

// explain adds what envtest leaves out when it calls an early exit a timeout.
func (s *servers) explain(err error) error {
	plane := &s.env.ControlPlane
	for _, server := range []struct {
		name    string
		process *process
		log     *cluster.Tail
	}{{"kube-apiserver", processOf(plane.APIServer), &s.apiLog}, {"etcd", processOf(plane.Etcd), &s.etcdLog}} {
		if !strings.Contains(err.Error(), "waiting for process "+server.name) {
			continue
		}
		status := "didn't become ready"
		if server.process != nil {
			if exited, how := server.process.state.Exited(); exited && how != nil {
				status = "ended with " + how.Error()
			}
		}
		return fmt.Errorf("%w\n%s %s. Its output ends:\n%s", err, server.name, status, server.log)
	}
	return err
}

func beside(t *cluster.Tail, w io.Writer) io.Writer {
	if w == nil {
		return t
	}
	return io.MultiWriter(t, w)
}
