package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const kubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "relay",
"clusters": [{"name": "relay", "cluster": {"server": %q}}], "contexts": [{"name": "relay", "context": {"cluster": "relay"}}]}`

// manage runs kube-controller-manager until a context ends. If that ends first, so does the Cluster.
func (c *Cluster) manage(ctx context.Context, from route, names []string) {
	output := &Tail{}
	err := c.runManager(ctx, from, names, output)
	if ctx.Err() == nil {
		c.cancel(fmt.Errorf("kube-controller-manager, with the controllers %s, has ended: %w\nIts output ends:\n%s", strings.Join(names, ", "), err, output))
	}
}

func (c *Cluster) runManager(ctx context.Context, from route, names []string, output io.Writer) error {
	folder, err := os.MkdirTemp("", "flakekit-controllers")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	config := filepath.Join(folder, "kubeconfig")
	if err := os.WriteFile(config, fmt.Appendf(nil, kubeconfig, c.relay.url(from)), 0o600); err != nil {
		return err
	}
	cmd := Bound(ctx, folder, c.Program,
		"--kubeconfig="+config, "--controllers="+strings.Join(names, ","), "--leader-elect=false", "--secure-port=0",
		"--kube-api-content-type=application/json", "--kube-api-qps=1000", "--kube-api-burst=1000")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, time.Second
	return RunBound(cmd)
}

// checkVersion is for a program that was chosen before the suite had chosen its API server.
func checkVersion(ctx context.Context, a api, program string) error {
	var server struct{ GitVersion string }
	if err := a.send(ctx, http.MethodGet, "/version", nil, &server); err != nil {
		return err
	}
	own, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return fmt.Errorf("asking %s for its version: %w", program, err)
	}
	minor := regexp.MustCompile(`\d+\.\d+`)
	if has, wanted := minor.FindString(string(own)), minor.FindString(server.GitVersion); has != wanted {
		return fmt.Errorf("%s is version %s, and the suite's kube-apiserver %s: set KUBEBUILDER_ASSETS to a folder of that version", program, has, wanted)
	}
	return nil
}
