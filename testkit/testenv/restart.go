package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"time"
	"unsafe"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// KillAPIServer kills env's kube-apiserver, as a crash would, and returns when it
// is gone. etcd goes on running. env may be any started envtest.Environment.
//
// restart starts it again with the same address, certificates and data, so that
// clients and managers carry on, and returns when it is healthy.
func KillAPIServer(ctx context.Context, env *envtest.Environment) (restart func() error, err error) {
	api := env.ControlPlane.APIServer
	p := processOf(api)
	if p == nil {
		return nil, errors.New("testenv: this environment has started no kube-apiserver to kill")
	}
	// Not SIGTERM: after graceful stops, informers back off for up to a minute.
	if err := p.cmd.Process.Kill(); err != nil {
		return nil, fmt.Errorf("testenv: killing kube-apiserver: %w", err)
	}
	err = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		exited, _ := p.state.Exited()
		return exited, nil
	})
	if err != nil {
		return nil, fmt.Errorf("testenv: waiting for kube-apiserver to die: %w", err)
	}
	return func() error {
		if processOf(api).cmd != p.cmd {
			return errors.New("testenv: kube-apiserver has been restarted already")
		}
		// envtest removes a CertDir that it made only if it started there once.
		if _, done := api.Authn.(tidyAuthn); !done && strings.HasPrefix(filepath.Base(api.CertDir), "k8s_test_framework_") {
			api.Authn = tidyAuthn{api.Authn, api.CertDir}
		}
		if err := api.Start(); err != nil {
			return fmt.Errorf("testenv: restarting kube-apiserver: %w", err)
		}
		return nil
	}, nil
}

// tidyAuthn uses the one hook that envtest calls after the server has stopped.
type tidyAuthn struct {
	envtest.Authn
	dir string
}

func (t tidyAuthn) Stop() error { return errors.Join(t.Authn.Stop(), os.RemoveAll(t.dir)) }

type process struct {
	cmd   *exec.Cmd
	state interface{ Exited() (bool, error) }
}

// processOf reaches the process of an APIServer or Etcd, which envtest keeps in a
// private field. It returns nil if there is none. The tests run it against every
// supported controller-runtime.
func processOf[T envtest.APIServer | envtest.Etcd](server *T) *process {
	if server == nil {
		return nil
	}
	field := reflect.ValueOf(server).Elem().FieldByName("processState")
	if field.Kind() != reflect.Pointer || field.IsNil() {
		return nil
	}
	state := reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem()
	var p process
	p.state, _ = state.Interface().(interface{ Exited() (bool, error) })
	if cmd := state.Elem().FieldByName("Cmd"); cmd.IsValid() {
		p.cmd, _ = cmd.Interface().(*exec.Cmd)
	}
	if p.state == nil || p.cmd == nil || p.cmd.Process == nil {
		return nil
	}
	return &p
}
