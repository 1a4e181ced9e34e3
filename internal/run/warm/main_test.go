package warm

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/internal/run/proc"
)

// patience bounds waits that end soon unless something is broken.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	StandIn()
	Unwrap()
	log.SetLogger(logr.Discard())
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	os.Exit(m.Run())
}

// rig is a pool, and the real programs that its stand-ins find.
type rig struct {
	*WithT
	t    *testing.T
	pool *Pool
	// programs is the folder of the real ones.
	programs string
}

const testRun = "test"

func newRig(t *testing.T) rig {
	r := rig{WithT: NewWithT(t), t: t}
	r.SetDefaultEventuallyTimeout(patience)
	set, err := assets.Find(t.Context(), ".", os.Stderr)
	r.Expect(err).NotTo(HaveOccurred())
	r.programs = set.Dir
	t.Setenv(assets.EnvDir, set.Dir)
	t.Setenv(envRun, testRun)
	self, err := os.Executable()
	r.Expect(err).NotTo(HaveOccurred())
	r.pool, err = Open(Options{Self: self, Family: proc.NewFamily()})
	r.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { r.Expect(r.pool.Close()).To(Succeed()) })
	return r
}

// plane is a started environment.
type plane struct {
	*envtest.Environment
	client.Client
}

// environment returns one that starts the programs in a folder.
func environment(programs string, crds ...*apiextensionsv1.CustomResourceDefinition) *envtest.Environment {
	env := &envtest.Environment{CRDs: crds, ControlPlaneStartTimeout: patience, ControlPlaneStopTimeout: patience}
	env.CRDInstallOptions.MaxTime = patience
	env.ControlPlane.GetAPIServer().Path = filepath.Join(programs, apiServer)
	env.ControlPlane.Etcd = &envtest.Etcd{Path: filepath.Join(programs, etcd)}
	return env
}

func (r rig) start(env *envtest.Environment) plane {
	r.t.Cleanup(func() { _ = env.Stop() }) // Most tests have stopped it, and looked at the error.
	config, err := env.Start()
	r.Expect(err).NotTo(HaveOccurred())
	return plane{env, r.clientFor(config)}
}

func (r rig) clientFor(config *rest.Config) client.Client {
	scheme := runtime.NewScheme()
	r.Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	r.Expect(apiextensionsv1.AddToScheme(scheme)).To(Succeed())
	c, err := client.New(config, client.Options{Scheme: scheme})
	r.Expect(err).NotTo(HaveOccurred())
	return c
}

// finish stops a cluster, and returns what it has had of the pool.
func (r rig) finish(c plane) Account {
	r.Expect(c.Stop()).To(Succeed())
	return r.pool.Settle(testRun)
}
