// This suite has the scenarios of ../flaky, written with testkit.
package fixed

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest/komega"

	"github.com/flakekit/flakekit/examples/kuberay-like/controllers"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
	"github.com/flakekit/flakekit/testkit/testenv"
)

var (
	ctx       = context.Background()
	env       *testenv.Env
	namespace string
)

func TestOperator(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(testkit.Timeout(30 * time.Second))
	RunSpecs(t, "fixed")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(GinkgoLogr)
	var err error
	env, err = testenv.Start(ctx, testenv.Options{CRDs: []string{"../crds"}, Scheme: fixture.Scheme(), Setup: controllers.Setup})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)
	komega.SetClient(env.Client)
})

var _ = BeforeEach(func() { namespace = testkit.Namespace(GinkgoT(), env.Config) })
