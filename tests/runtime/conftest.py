from tests.support.bots import play

__all__ = ["play"]
