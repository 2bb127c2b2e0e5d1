"""Core AI's writer and runner, which the core starts as a process of their own.

They need Apple's wheel `coreai-core`, which is the extra `coreai`. Users call nothing here.
"""
