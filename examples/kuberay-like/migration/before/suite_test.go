//go:build flaky

// This suite is compiled and not run: it needs KUBEBUILDER_ASSETS, and it races.
package before

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/examples/kuberay-like/controllers"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
)

var (
	ctx, cancel = context.WithCancel(context.Background())
	scheme      = fixture.Scheme()
	testEnv     *envtest.Environment
	k8sClient   client.Client
)

func TestBefore(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "before")
}

var _ = BeforeSuite(func() {
	testEnv = &envtest.Environment{
		CRDDirectoryPaths:     []string{"../../crds"},
		ErrorIfCRDPathMissing: true,
	}
	cfg, err := testEnv.Start()
	Expect(err).NotTo(HaveOccurred())
	k8sClient, err = client.New(cfg, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())

	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	Expect(controllers.Setup(mgr)).To(Succeed())
	go func() {
		defer GinkgoRecover()
		Expect(mgr.Start(ctx)).To(Succeed())
	}()
})

var _ = AfterSuite(func() {
	cancel()
	Expect(testEnv.Stop()).To(Succeed())
})

var _ = It("takes a new image", func() {
	cluster := fixture.Cluster("default")
	Expect(k8sClient.Create(ctx, cluster)).To(Succeed())
	DeferCleanup(k8sClient.Delete, ctx, cluster)

	cluster.Spec.Image = "compute:2"
	Expect(k8sClient.Update(ctx, cluster)).To(Succeed())

	Eventually(func() (bool, error) {
		err := k8sClient.Get(ctx, client.ObjectKeyFromObject(cluster), cluster)
		return meta.IsStatusConditionFalse(cluster.Status.Conditions, "Ready"), err
	}).Should(BeTrue())
})
