import registry_core as rc
from registry_core.testing import EncoderContract, ProblemContract, SamplerContract


class TestPyCode(ProblemContract):
    def instance(self, tmp_path):
        return rc.problem("pycode")


class TestPyTokens(EncoderContract):
    lossless = True

    def instance(self, tmp_path):
        return rc.encoder("pytokens", num_tokens=10)


class TestZipf(SamplerContract):
    def instance(self, tmp_path):
        return rc.sampler("zipf", size=500, exponent=0.8)
