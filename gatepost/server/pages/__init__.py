"""The inbox: pages rendered on the server, for people."""

from gatepost.server.pages.routes import error_page, mount, sign_in_page

__all__ = ["error_page", "mount", "sign_in_page"]
