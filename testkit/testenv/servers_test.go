package testenv

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Scripts that print a version stand in for the programs, as none is started.
func TestServersOfOtherVersions(t *testing.T) {
	for version, want := range map[string][]string{"1.26.15": nil, "1.27.0": {"1s"}} {
		g, dir := NewWithT(t), t.TempDir()
		for _, name := range []string{"kube-apiserver", "etcd", "kubectl"} {
			g.Expect(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho Kubernetes v"+version), 0o700)).To(Succeed())
		}
		t.Setenv("KUBEBUILDER_ASSETS", dir)
		for _, name := range []string{"KUBE_APISERVER", "ETCD", "KUBECTL"} {
			t.Setenv("TEST_ASSET_"+name, "")
		}
		plane := envtest.ControlPlane{APIServer: &envtest.APIServer{}, Etcd: &envtest.Etcd{}}
		env := &envtest.Environment{ControlPlane: plane}
		g.Expect(findServers(t.Context(), env)).To(Succeed())
		g.Expect(env.ControlPlane.KubectlPath).To(Equal(filepath.Join(dir, "kubectl")))
		g.Expect(watchGrace{plane.APIServer}.Get(nil)).To(Equal(want))
	}
}
